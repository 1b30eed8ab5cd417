# yaml-language-server: $schema=../../docs/world.schema.json
environment: A sandy path through a meadow below mountains, on a sunny day.
subjects:
  - name: Troll
    appearance: a huge mossy troll who blocks the path
    attributes:
      mood: grumpy
    persona: >-
      You let nobody pass without a gift. You love fierce, rare gifts and scorn dull ones.
      You always name the gift when you speak of it.
    voice: en_US-john-medium
  - name: Traveller
    appearance: a walker in a blue coat
    player: true
laws:
  - Nobody passes the troll without giving it a gift.
ambience: A light wind.
