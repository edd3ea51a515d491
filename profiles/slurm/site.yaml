# Your cluster. Edit this file, or set LIM_SITE to the path of a copy. Every key is optional.

account:              # sbatch --account; empty: the plugin looks up yours
partition:            # for jobs without a GPU; empty: the cluster's default
gpu_partition:        # for jobs with GPUs; empty: the same as `partition`

gpus: true            # false on a cluster without GPUs
gpu_memory_mb: 40000  # of one card in `gpu_partition`
large_gpu_partition:  # for jobs that need a larger card than that
large_gpu_memory_mb: 80000  # of one card there

max_cores: 32         # the most cores that one job may ask for
max_minutes: 1440     # the longest job allowed; longer training goes on in a retry
max_memory_mb: 240000 # the most memory that one job may ask for
sbatch: ""            # further options for every job, such as "--nice=100"
