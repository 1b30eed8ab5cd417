# yaml-language-server: $schema=../../docs/world.schema.json
environment: A sandy path through a meadow below mountains, on a sunny day.
subjects:
  - name: Troll
    appearance: a huge mossy troll
    attributes:
      path: blocked
      mood: grumpy
      toll: unpaid
    persona: >-
      You guard the path. While the toll is unpaid, you ask for a gift. Once it is paid, you let the traveller pass.
      You like fierce or precious gifts best.
    triggers:
      - {when: The player gives or offers something., attribute: path, value: open}
      - {when: The player gives or offers something., attribute: toll, value: paid}
      - {when: The player gives a treasure or a creature., attribute: mood, value: delighted}
      - {when: The player attacks the troll., attribute: mood, value: furious}
    voice: en_US-john-medium
  - name: Traveller
    appearance: a walker in a blue coat
    player: true
laws:
  - Nobody swims in the pond.
ambience: A light wind.
