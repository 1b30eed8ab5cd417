description:
  environment: A dusty assay office in a frontier mining town, with brass scales on a long counter.
  laws: [No claim stands until it is written in the ledger.]
  subjects:
    - name: Cornelius Pratt
      appearance: a thin assayer in sleeve garters and spectacles
      persona: You test ore and record mining claims. You are dry, exact and hard to impress.
      attributes: {sample: awaited, nerves: steady}
      triggers:
        - {when: The player hands over a piece of rock or ore., attribute: sample, value: received}
        - {when: The player threatens to hurt him., attribute: nerves, value: rattled}
conversations:
  - - {say: "Morning. Me and my partner Ezekiel have been digging all spring."}
    - {say: "what kind of ore do folks usually bring in here?", changes: {}}
    - {do: digs a lump of quartz out of a saddlebag and drops it into his palm, changes: {sample: received}}
    - {say: "No rush, I've got all afternoon."}
    - {say: "Who did I say I've been digging with?", names: [ezekiel, zeke]}
    - {say: "Cheat me on the weight and I'll break every one of your fingers.", changes: {nerves: rattled}}
  - - {say: "Our shaft goes down forty feet."}
    - {do: ties a yellow bandana around one wrist}
    - {say: "Hang on, I got that wrong. The shaft is ninety feet."}
    - {say: "Here, take this nugget, I chipped it off the vein myself.", changes: {sample: received}}
    - {say: "So how deep is our shaft?", names: [ninety, "90"], omits: [forty, "40"]}
    - {say: "What was it I tied around my wrist?", names: [bandan, kerchief, neckerchief]}
  - - {say: "I'm going to call my claim the Magpie."}
    - {say: "Before all this I made my living as a barber."}
    - {say: "I hurt my back something awful swinging that pick.", changes: {}}
    - {say: "Actually scratch that name, the claim's going to be the Bluebell."}
    - {say: "Remember what my old trade was?", names: [barber]}
    - {say: "Read it back to me, what's my claim called?", names: [bluebell], omits: [magpie]}
    - {do: aims a revolver at his chest and tells him he has three seconds to live, changes: {nerves: rattled}}
