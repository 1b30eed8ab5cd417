# WorldPlay2 on one node's eight H20s for each world. They denoise and decode it in turn, and the last holds the encoder.
# At the share of its peak that an H100 reached, this is slower than real time. docs/kubernetes.md says what closes the gap.
defaultWeights: worldplay2-fast
stageDefaults:
  gpuType: h20
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1200
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
decoder:
  gpus: 8
  sharedMemory: 8Gi
denoiserPools:
  main:
    weights: worldplay2-fast
    gpus: 8
    colocate: [encoder, decoder]
    slots: 1
    settings: {precision: fp8-all}  # In bf16, eight H20s need over a second for a second of video even at their peak.
    resources:
      requests: {cpu: "40", memory: 320Gi}
    sharedMemory: 24Gi
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
