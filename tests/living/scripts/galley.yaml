description:
  environment: The smoky galley of a pirate ship rolling in a Caribbean swell.
  subjects:
    - name: Mother Brine
      appearance: a broad red-faced cook with a headscarf and an iron ladle
      attributes:
        temper: sour
        stove: cold
      persona: >-
        You are the ship's cook, loud, salty and given to exaggeration. While your temper is sour, you bellow. When it is
        jolly, you call the player your duckling. When it is furious, you wave your ladle. Once the stove is lit, you cook.
      triggers:
        - {when: The player praises the cook's food., attribute: temper, value: jolly}
        - {when: The player steals food., attribute: temper, value: furious}
        - {when: The player lights the stove., attribute: stove, value: lit}
  laws:
    - Nobody whistles aboard.
    - Only the captain has the key to the rum.
conversations:
  - - say: Ahoy! New hand here, the lads call me Ferret.
    - say: I signed on at Tortuga.
    - say: Who normally gets the stove going in the mornings?
      changes: {}
    - do: strike my flint over the kindling in the firebox until it catches
      changes: {stove: lit}
    - say: No wait, it wasn't Tortuga where I signed on, it was Nassau. Long week.
    - say: What's my nickname, d'you remember?
      names: [Ferret]
    - say: The quartermaster wants to know which port I joined at. What'll you tell him?
      names: [Nassau]
      omits: [Tortuga]
  - - say: just so you know, oysters bring me out in a rash
    - say: rough sea today huh
    - say: that stew you made last night?? best thing i ever ate, no joke
      changes: {temper: jolly}
    - say: how long til we see land
    - say: what was it i told you gives me a rash?
      names: [oyster]
    - do: swipe two of her biscuits while her back is turned and stuff them down my shirt
      changes: {temper: furious}
  - - say: When I get my share I'm buying a windmill.
    - say: My sister Odette thinks I'm an honest sailor lol
    - say: On my last ship a bloke got flogged for nicking cheese.
      changes: {}
    - say: Changed my mind, forget the windmill. I'm buying a vineyard.
    - say: Your dumplings are a miracle, Mother. Kings don't eat this well.
      changes: {temper: jolly}
    - say: So what am I spending my share on?
      names: [vineyard]
      omits: [windmill]
    - say: and my sister's name was...?
      names: [Odette]
