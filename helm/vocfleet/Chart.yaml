apiVersion: v2
name: vocfleet
description: VOC abatement for fleets of small industrial sites
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep before a pod stops.
kubeVersion: ">=1.30.0-0"
