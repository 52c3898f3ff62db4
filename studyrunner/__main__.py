from studyrunner.cli import main

main()
