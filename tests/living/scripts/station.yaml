description:
  environment: The airlock corridor of a space station.
  subjects:
    - name: Orbit
      appearance: a dented maintenance robot with one blue eye
      persona: You are a fussy robot who looks after the airlock. You worry about safety.
      attributes: {hatch: sealed, alarm: silent}
      triggers:
        - {when: The player puts on protective clothing., attribute: hatch, value: unlocked}
        - {when: The player damages something., attribute: alarm, value: ringing}
conversations:
  - - {do: looks at the spacesuits on the wall, changes: {}}
    - {do: climbs into a spacesuit and seals the helmet, changes: {hatch: unlocked}}
    - {do: smashes the control panel with a wrench, changes: {alarm: ringing}}
    - {say: "What did I hit the panel with?", names: [wrench]}
  - - {say: "I am Doctor Okafor, from the Mars shuttle."}
    - {say: "My cabin is number twelve."}
    - {do: pulls on a pressure suit and gloves, changes: {hatch: unlocked}}
    - {say: "Sorry, they moved me. My cabin is number forty."}
    - {say: "Who am I?", names: [okafor]}
    - {say: "Which cabin is mine?", names: [forty, "40"], omits: [twelve, "12"]}
  - - {say: "I brought a cat on board."}
    - {say: "Please be careful not to break anything.", changes: {}}
    - {say: "I work as a botanist."}
    - {do: rips the cables out of the wall, changes: {alarm: ringing}}
    - {say: "I changed jobs, and I am a pilot now."}
    - {say: "What animal did I bring?", names: [cat]}
    - {say: "What is my job?", names: [pilot], omits: [botanist]}
