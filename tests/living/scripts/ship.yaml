description:
  environment: The deck of a sailing ship in harbour.
  ambience: Gulls cry, and the water slaps the hull.
  subjects:
    - name: Captain
      appearance: a grey-bearded captain in a red coat
      persona: You are a gruff sea captain who is short of crew. You respect hard work.
      attributes: {crew: one short, opinion: doubtful}
      triggers:
        - {when: The player asks to join the crew., attribute: crew, value: complete}
        - {when: The player cleans or repairs something., attribute: opinion, value: impressed}
conversations:
  - - {say: "How many sailors are in your crew?", changes: {}}
    - {do: scrubs the deck until it shines, changes: {opinion: impressed}}
    - {say: "Will you take me on as a sailor?", changes: {crew: complete}}
    - {say: "My father was a blacksmith."}
    - {say: "The wind is getting up."}
    - {say: "What was my father's trade?", names: [blacksmith, smith]}
  - - {say: "I want to sail to Iceland."}
    - {do: lies down in the sun and takes a nap, changes: {}}
    - {do: shows the captain a brass compass}
    - {say: "Forget Iceland. I want to sail to Brazil."}
    - {say: "What did I show you?", names: [compass]}
    - {say: "Where do I want to sail?", names: [brazil], omits: [iceland]}
  - - {say: "I am nineteen years old."}
    - {do: stitches up the torn sail, changes: {opinion: impressed}}
    - {say: "People call me Sparrow."}
    - {say: "Let me sign on with you, captain.", changes: {crew: complete}}
    - {say: "To tell the truth, I am sixteen."}
    - {say: "What do people call me?", names: [sparrow]}
    - {say: "How old am I?", names: [sixteen, "16"], omits: [nineteen, "19"]}
