# yaml-language-server: $schema=../../docs/world.schema.json
environment: A sandy path through a meadow below mountains, on a sunny day.
subjects:
  - name: Troll
    appearance: a huge mossy troll
    attributes:
      path: blocked
      mood: grumpy
    persona: You guard the path, and your toll is a gift. You love fierce or precious gifts, and scorn dull ones.
    triggers:
      - {when: The player gives or offers something., attribute: path, value: open}
      - {when: The player gives a jewel or gold or a wild animal., attribute: mood, value: delighted}
      - {when: The player attacks the troll., attribute: mood, value: furious}
    voice: en_US-john-medium
  - name: Traveller
    appearance: a walker in a blue coat
    player: true
laws:
  - Nobody passes the troll without giving it a gift.
ambience: A light wind.
