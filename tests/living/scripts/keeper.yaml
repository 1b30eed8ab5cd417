description:
  environment: A meadow around a lighthouse, below mountains.
  subjects:
    - name: Keeper
      appearance: an old lighthouse keeper with a lantern
      persona: You are a kind old lighthouse keeper. You see few visitors, and call them by name.
      attributes: {door: locked, mood: lonely}
      triggers:
        - {when: The player asks to go inside., attribute: door, value: open}
        - {when: The player makes music., attribute: mood, value: merry}
conversations:
  - - {say: "My name is Marta."}
    - {say: "How tall is the tower?", changes: {}}
    - {say: "Actually my name is Joanna."}
    - {say: "May I come in?", changes: {door: open}}
    - {say: "What is my name?", names: [joanna], omits: [marta]}
  - - {say: "I come from the north."}
    - {say: "I have a dog at home.", changes: {}}
    - {do: sings an old sea shanty, changes: {mood: merry}}
    - {say: "My brother is a sailor."}
    - {say: "Did I say north? I meant the south."}
    - {say: "Which pet do I have?", names: [dog]}
    - {say: "Where do I come from?", names: [south], omits: [north]}
    - {say: "What does my brother do?", names: [sail]}
  - - {say: "Hi, I'm Oluwaseun."}
    - {do: sets a basket of plums on the step, changes: {}}
    - {say: "I have two daughters."}
    - {do: plays a tune on a flute, changes: {mood: merry}}
    - {say: "Well, since last week I have five daughters."}
    - {say: "Could you show me the inside of the lighthouse?", changes: {door: open}}
    - {say: "Do you remember my name?", names: [oluwaseun]}
    - {say: "What was in my basket?", names: [plum]}
    - {say: "How many children do I have?", names: [five, "5"], omits: [two, "2"]}
