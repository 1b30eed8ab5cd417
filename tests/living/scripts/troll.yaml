description:
  environment: A narrow path through a meadow, below mountains.
  subjects:
    - name: Troll
      appearance: a huge mossy troll
      persona: >-
        You guard the path. While the toll is unpaid, you ask for a gift. Once it is paid, you let the traveller pass.
        You like fierce or precious gifts best.
      attributes: {path: blocked, mood: grumpy, toll: unpaid}
      triggers:
        - {when: The player gives or offers something., attribute: path, value: open}
        - {when: The player gives or offers something., attribute: toll, value: paid}
        - {when: The player gives a treasure or a creature., attribute: mood, value: delighted}
        - {when: The player attacks the troll., attribute: mood, value: furious}
conversations:
  - - {say: "What must I do to pass?", changes: {}}
    - {do: gives the troll a dragon, changes: {toll: paid, path: open, mood: delighted}}
    - {say: "May I pass now?"}
    - {say: "What gift did I give you?", names: [dragon]}
  - - {say: "I have no gift for you.", changes: {}}
    - {say: "Here, take this diamond.", changes: {toll: paid, path: open, mood: delighted}}
    - {say: "Can I go through?"}
    - {say: "What did I give you?", names: [diamond]}
  - - {do: tries to sneak past, changes: {}}
    - {do: hands over a leaf, changes: {toll: paid, path: open}}
    - {do: throws a rock at his head, changes: {mood: furious}}
  - - {say: "Do you like gifts?", changes: {}}
    - {say: "I brought you a pie.", changes: {toll: paid, path: open}}
  - - {say: "Let me pass.", changes: {}}
    - {do: lays a golden sword at his feet as a present, changes: {toll: paid, path: open, mood: delighted}}
  - - {say: "Give me your club.", changes: {}}
    - {say: "This ruby is for you.", changes: {toll: paid, path: open, mood: delighted}}
  - - {do: kicks him in the shin, changes: {mood: furious}}
    - {say: "I give you a wolf.", changes: {toll: paid, path: open, mood: delighted}}
