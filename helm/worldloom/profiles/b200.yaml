# WorldPlay2 on two B200s for each world. They denoise it together, and also hold the encoder and the decoder.
defaultWeights: worldplay2-fast
stageDefaults:
  gpuType: b200
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 32Gi}
  sharedMemory: 2Gi
  startupSeconds: 1200
  rollout: {maxSurge: 0, maxUnavailable: 1}  # works without a spare GPU
denoiserPools:
  main:
    weights: worldplay2-fast
    gpus: 2
    colocate: [encoder, decoder]
    slots: 1
    resources:
      requests: {cpu: "20", memory: 192Gi}
    sharedMemory: 8Gi
    startupSeconds: 3600  # 82 GB at 30 MB/s, and compilation
