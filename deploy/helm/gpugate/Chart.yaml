apiVersion: v2
name: gpugate
description: Tests GPU nodes and their fabric, names the faulty part, and keeps pods off failed nodes
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
