# ABot-World on four H20s for each world. They denoise it together, and also hold the encoder and the decoder.
defaultWeights: abot-world
stageDefaults:
  gpuType: h20
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1500  # 25 GB at 30 MB/s, and compilation
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
denoiserPools:
  main:
    weights: abot-world
    gpus: 4
    colocate: [encoder, decoder]
    slots: 1
    settings: {precision: fp8, cache-gib: 8}  # The cache is on each card.
    resources:
      requests: {cpu: "20", memory: 128Gi}
    sharedMemory: 8Gi
