apiVersion: v2
name: pumice
description: A batch scheduler for Kubernetes that reads Volcano's and Kueue's APIs
type: application
version: 0.1.0
appVersion: 0.1.0
