# WorldPlay2 on H20s: a node's eight denoise a world and four more decode it. The encoder takes another.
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
  gpus: 4
  sharedMemory: 8Gi
denoiserPools:
  main:
    weights: worldplay2-fast
    gpus: 8
    settings: {precision: fp8}  # In bf16, eight H20s need over a second for a second of video even at their peak.
    resources:
      requests: {cpu: "32", memory: 256Gi}
    sharedMemory: 16Gi
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
