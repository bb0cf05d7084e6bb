apiVersion: v2
name: oarlock
description: One Oarlock training job, as a master, pservers and trainers
type: application
version: 0.1.0
appVersion: 0.1.0
# Indexed Jobs that can be resized, with a failure policy and a retry limit for each index.
kubeVersion: ">=1.31.0-0"
