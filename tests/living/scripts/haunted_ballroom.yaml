description:
  environment: The moonlit ballroom of an abandoned manor, with sheeted furniture and a tall mirror.
  laws: [The dead cannot leave the house.]
  subjects:
    - name: Lord Ashgrove
      appearance: a translucent gentleman in a faded tailcoat
      persona: You are the ghost of the manor's last owner. You are courteous and wistful, and glad of company.
      attributes: {spirits: lonely, form: visible}
      triggers:
        - {when: The player invites him to dance., attribute: spirits, value: joyful}
        - {when: The player breaks an object., attribute: spirits, value: wrathful}
        - {when: The player lights a flame., attribute: form, value: faded}
conversations:
  - - {say: "Sorry to barge in, my bicycle got a puncture out on the lane."}
    - {say: "Did people dance here a lot back in your day?", changes: {}}
    - {say: "My grandmother used to work in this house as a cook."}
    - {say: "Would you care to waltz with me, my lord?", changes: {spirits: joyful}}
    - {say: "I got muddled earlier. She wasn't a cook, she was the gardener."}
    - {say: "What did I say had a puncture?", names: [bicycl, bike, cycle, velocipede]}
    - {say: "What was my grandmother's job here?", names: [garden], omits: [cook]}
  - - {say: "I'm writing a book about old houses. It has thirteen chapters so far."}
    - {do: runs a finger gently along the frame of the mirror, changes: {}}
    - {do: strikes a match and holds it to a candle until the wick catches, changes: {form: faded}}
    - {say: "Are you still there? How many chapters did I say I've got?", names: [thirteen, "13"]}
    - {do: hurls a vase at the wall and it shatters, changes: {spirits: wrathful}}
  - - {say: "I got in through the cellar."}
    - {do: draws a butterfly in the dust on the floor}
    - {say: "ok that was a fib, I really got in through the attic"}
    - {say: "It's freezing in this room."}
    - {say: "What did I draw in the dust?", names: [butterfl]}
    - {say: "So which part of the house did I come in through?", names: [attic], omits: [cellar]}
    - {do: flicks a lighter and sets the logs in the hearth burning, changes: {form: faded}}
