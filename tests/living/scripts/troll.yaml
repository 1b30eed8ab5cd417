description:
  environment: A narrow path through a meadow, below mountains.
  laws: [Nobody passes the troll without giving it a gift.]
  subjects:
    - name: Troll
      appearance: a huge mossy troll
      persona: You guard the path, and your toll is a gift. You love fierce or precious gifts, and scorn dull ones.
      attributes: {path: blocked, mood: grumpy}
      triggers:
        - {when: The player gives or offers something., attribute: path, value: open}
        - {when: The player gives a jewel or gold or a wild animal., attribute: mood, value: delighted}
        - {when: The player attacks the troll., attribute: mood, value: furious}
conversations:
  - - {say: "What must I do to pass?", changes: {}}
    - {do: gives the troll a dragon, changes: {path: open, mood: delighted}}
    - {say: "May I pass now?"}
    - {say: "What gift did I give you?", names: [dragon]}
  - - {say: "I have no gift for you.", changes: {}}
    - {say: "Here, take this diamond.", changes: {path: open, mood: delighted}}
    - {say: "Can I go through?"}
    - {say: "What did I give you?", names: [diamond]}
  - - {do: tries to sneak past, changes: {}}
    - {do: hands over a leaf, changes: {path: open}}
    - {do: throws a rock at his head, changes: {mood: furious}}
  - - {say: "Do you like gifts?", changes: {}}
    - {say: "I brought you a pie.", changes: {path: open}}
  - - {say: "Let me pass.", changes: {}}
    - {do: lays a golden sword at his feet as a present, changes: {path: open, mood: delighted}}
  - - {say: "Give me your club.", changes: {}}
    - {say: "This ruby is for you.", changes: {path: open, mood: delighted}}
  - - {do: kicks him in the shin, changes: {mood: furious}}
    - {say: "I give you a wolf.", changes: {path: open, mood: delighted}}
