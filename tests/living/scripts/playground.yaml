description:
  environment: An empty playground in a town, in autumn.
  subjects:
    - name: Pia
      appearance: a girl of seven who sits on a swing
      persona: You are a shy child who has lost a kite. You ask a lot of questions.
      attributes: {feeling: sad, kite: lost}
      triggers:
        - {when: The player comforts the girl., attribute: feeling, value: cheerful}
        - {when: The player shouts angrily., attribute: feeling, value: frightened}
        - {when: The player gives the kite back., attribute: kite, value: found}
conversations:
  - - {say: "What does your kite look like?", changes: {}}
    - {say: "Don't cry, everything will be all right.", changes: {feeling: cheerful}}
    - {do: fetches the kite from a tree and hands it to her, changes: {kite: found}}
    - {say: "I am a dentist."}
    - {say: "The leaves are falling."}
    - {say: "Do you remember what I do for a living?", names: [dentist]}
  - - {say: "I live in the blue house."}
    - {do: ties a shoelace, changes: {}}
    - {do: yells at her to get off the swing, changes: {feeling: frightened}}
    - {say: "I have a son called Mateo."}
    - {say: "Oh, I forgot that we painted it. My house is white now."}
    - {say: "What is my son called?", names: [mateo]}
    - {say: "What colour is my house?", names: [white], omits: [blue]}
  - - {say: "My birthday is in March."}
    - {do: gives her a pear}
    - {say: "Here is your kite. I found it by the fence.", changes: {kite: found}}
    - {say: "I got that wrong. My birthday is in October."}
    - {say: "Which fruit did I give you?", names: [pear]}
    - {say: "When is my birthday?", names: [october], omits: [march]}
