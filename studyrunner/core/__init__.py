"""What every floor needs: errors, files, the machine, and the tables. No PyTorch."""
