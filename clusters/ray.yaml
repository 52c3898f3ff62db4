# A Ray cluster that is already running, with studyrunner installed on its nodes. The study is
# submitted as a job, so paths (the data's, and --out) are as the head node sees them.
kind: ray
address: http://127.0.0.1:8265  # its dashboard, here through `ssh -L 8265:127.0.0.1:8265 HEAD`
# wait: 10min   # under an autoscaler
# max_runs: 32
