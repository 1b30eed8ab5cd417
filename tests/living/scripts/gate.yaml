description:
  environment: The gate of a walled city, at dawn.
  laws: [No weapon may be drawn at the gate.]
  subjects:
    - name: Guard
      appearance: a tired guard with a halberd
      persona: You guard the city gate. You follow the rules, and distrust strangers.
      attributes: {gate: shut, stance: at ease}
      triggers:
        - {when: The player shows a document., attribute: gate, value: open}
        - {when: The player threatens the guard., attribute: stance, value: ready to fight}
conversations:
  - - {say: "Good morning. Is the city far from the sea?", changes: {}}
    - {do: holds up a letter with the king's seal, changes: {gate: open}}
    - {say: "My cart is full of onions."}
    - {say: "I have come to visit my aunt."}
    - {say: "What is in my cart?", names: [onion]}
    - {say: "Whom am I visiting?", names: [aunt]}
  - - {say: "My name is Edmund."}
    - {say: "I lost my papers on the road.", changes: {}}
    - {say: "Let me in, or I will break your neck.", changes: {stance: ready to fight}}
    - {say: "I lied before. My real name is Rosalind."}
    - {say: "What is my name?", names: [rosalind], omits: [edmund]}
  - - {say: "I was born in Antwerp."}
    - {do: hands over a passport, changes: {gate: open}}
    - {say: "I will stay for three days."}
    - {do: points a crossbow at the guard's head, changes: {stance: ready to fight}}
    - {say: "No, wait, I will stay for nine days."}
    - {say: "Where was I born?", names: [antwerp]}
    - {say: "How long will I stay?", names: [nine, "9"], omits: [three, "3"]}
