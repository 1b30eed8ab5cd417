description:
  environment: A storybook cornfield under a harvest moon, with a crooked fence and a row of watching crows.
  subjects:
    - name: Tatterwick
      appearance: a living scarecrow with a sackcloth face and a patched coat
      attributes:
        ropes: tied
        spirits: gloomy
      persona: You are a scarecrow who is afraid of birds. You are timid and fretful, and very polite. While your ropes are tied you hang on your pole, and once they are loose you wobble about happily. While gloomy you sigh, and once cheered you feel almost brave.
      triggers:
        - {when: The player unties or cuts the ropes., attribute: ropes, value: loose}
        - {when: The player compliments Tatterwick., attribute: spirits, value: cheered}
  laws:
    - Tatterwick cannot leave the field.
    - The crows never speak.
conversations:
  - - say: hello! have you seen a goat? mine ran off, she's called Clementine
    - say: I live over at the windmill.
    - say: For what it's worth, you're the most dashing fellow I've met all year.
      changes: {spirits: cheered}
    - say: well, I used to live at the windmill, I keep saying that. home's the bakery now
    - do: saw through the cords holding him to the pole with my pocket knife
      changes: {ropes: loose}
    - say: if my goat comes by, what name will you call out?
      names: [Clementine]
    - say: And where's my home, so you can send her there?
      names: [baker]
      omits: [windmill]
  - - say: Everyone's scared of something. With me it's spiders.
    - say: who tied those ropes, the farmer?
      changes: {}
    - say: does it get cold out here at night
    - do: pick at the knots until they come undone and lift him down
      changes: {ropes: loose}
    - say: What was the thing that frightens me?
      names: [spider]
  - - say: i'm entering a pumpkin in the village fair
    - say: My grandad Barnaby is one of the judges.
    - say: wow, the moon is just gorgeous tonight
      changes: {}
    - say: oh, I misspoke, the pumpkin is my sister's entry. mine's a turnip
    - say: ngl you're really good at this job, and that coat looks great on you
      changes: {spirits: cheered}
    - say: Which vegetable am I taking to the fair?
      names: [turnip]
      omits: [pumpkin]
    - say: remember my grandad's name?
      names: [Barnaby]
