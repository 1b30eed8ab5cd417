description:
  environment: A hut on stilts in a misty swamp.
  subjects:
    - name: Witch
      appearance: a thin witch who stirs a cauldron
      persona: You are a sly witch who brews potions. You like good manners.
      attributes: {potion: unfinished, temper: calm}
      triggers:
        - {when: The player puts something into the cauldron., attribute: potion, value: bubbling}
        - {when: The player insults the witch., attribute: temper, value: furious}
        - {when: The player apologises., attribute: temper, value: calm}
conversations:
  - - {do: sniffs the air above the cauldron, changes: {}}
    - {do: drops a mushroom into the pot, changes: {potion: bubbling}}
    - {say: "You ugly, stupid old hag.", changes: {temper: furious}}
    - {say: "I am sorry, I should not have said that.", changes: {temper: calm}}
    - {say: "What did I put in the pot?", names: [mushroom]}
  - - {say: "I need a potion for my brother."}
    - {say: "What a lovely hut you have.", changes: {}}
    - {say: "I am terrified of spiders."}
    - {say: "I made a mistake, the potion is for my mother."}
    - {say: "What am I afraid of?", names: [spider]}
    - {say: "Who is the potion for?", names: [mother], omits: [brother]}
  - - {say: "My favourite colour is yellow."}
    - {do: pours a bottle of vinegar into the cauldron, changes: {potion: bubbling}}
    - {say: "I play the violin."}
    - {say: "Really, my favourite colour is purple."}
    - {say: "Which instrument do I play?", names: [violin]}
    - {say: "Which colour do I like best?", names: [purple], omits: [yellow]}
