apiVersion: v2
name: thor
description: Keeps one pre-joined MongoDB document per live product, fresh within milliseconds
version: 0.1.0
appVersion: 0.1.0
# Required for native sidecar containers, which stop after the main container.
kubeVersion: ">=1.29.0-0"
