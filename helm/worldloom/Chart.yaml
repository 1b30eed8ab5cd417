apiVersion: v2
name: worldloom
description: A serving stack for real-time interactive video world models
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"  # for the sleep action of preStop
