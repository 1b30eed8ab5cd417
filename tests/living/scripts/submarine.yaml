description:
  environment: The cramped, red-lit sonar room of a submarine under Arctic ice during the Cold War.
  subjects:
    - name: Petty Officer Lindqvist
      appearance: a thin young sonar operator with a grey jumper and large headphones
      persona: >-
        You are the sonar operator, jumpy and exact, and you whisper in short bursts. The player is new aboard.
        When your nerves are rattled, you stammer. Once the speaker is playing, you explain the sounds of the sea.
      attributes:
        nerves: steady
        speaker: silent
      triggers:
        - {when: The player makes a loud noise., attribute: nerves, value: rattled}
        - {when: The player asks to listen to the sonar., attribute: speaker, value: playing}
  laws:
    - The submarine cannot surface while it is under the ice.
conversations:
  - - say: hey. I'm the new electrician, Okafor
    - say: they've put me in the bunk next to the laundry
    - do: bang on the pipe with a wrench as hard as I can
      changes: {nerves: rattled}
    - say: how long's your shift
    - say: if you need me later, you know what my bunk's next to, right?
      names: [laundry]
    - say: ooh can I have a go on the headphones? wanna hear what's out there
      changes: {speaker: playing}
    - say: quick, what's my job on this boat
      names: [electric]
  - - say: got a daughter back home, Marisol
    - say: she's learning the violin
    - say: must get pretty noisy down in the engine room huh
      changes: {}
    - say: ugh what am I saying, it's the clarinet she's learning. she switched last year
    - do: sit down quietly on the spare stool
    - say: which instrument does my kid play now?
      names: [clarinet]
      omits: [violin]
    - say: put it through the speaker for me would you, I'd love to hear those whales
      changes: {speaker: playing}
  - - say: my last posting was Gibraltar
    - say: I'm meant to report to Lieutenant Harker after this
    - say: how many years did it take you to learn sonar?
      changes: {}
    - say: hang on, my orders say Lieutenant Brandt. scratch the other one
    - say: where was I posted before this, were you paying attention?
      names: [Gibraltar]
    - say: and who do I report to again
      names: [Brandt]
      omits: [Harker]
    - do: I belt out the national anthem at the top of my lungs
      changes: {nerves: rattled}
