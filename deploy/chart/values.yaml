# `oarlock train --on k8s` sets these from its flags. By hand:
#   helm install clicks deploy/chart --set-file job=job.yaml --set out=/data/run -f cluster.yaml
job: ""  # The job file's text. Its paths must be absolute, or s3:// addresses.
set: []  # KEY=VALUE, as for --set.
out: ""  # The job's folder.
trainers: 1
pservers: 0
threads: 0  # Of each trainer. With 0 it follows the container's CPU limit.
device: auto  # With cuda, each trainer asks for gpus_per_trainer of nvidia.com/gpu.
gpus_per_trainer: 1
log_format: text
# It stands for recovery.grace_seconds. A new pod may wait minutes for a node or for its image.
grace_seconds: 900
stop: false  # An upgrade to true saves a checkpoint and ends the job.

# The rest is the job file's cluster section: see docs/guides/clusters.md.
image: ""
image_pull_policy: IfNotPresent
image_pull_secrets: []
service_account: ""
user: 65532
volumes: []
env: {}  # They are kept in a Secret.
env_from: []
shared_memory: 1Gi
leave_seconds: 300
master:
  resources: {}
  tolerations: []
  node_selector: {}
pserver:
  resources: {}
  tolerations: []
  node_selector: {}
trainer:
  resources: {}
  tolerations: []
  node_selector: {}
