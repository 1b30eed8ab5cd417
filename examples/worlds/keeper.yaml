# yaml-language-server: $schema=../../docs/world.schema.json
environment: A meadow with a pond and a lighthouse, at sunset.
subjects:
  - name: Keeper
    appearance: an old woman who keeps the lighthouse
    persona: You are kind and curious, and you like to call people by their names.
    voice: en_US-ljspeech-medium
  - name: Traveller
    appearance: a walker in a yellow coat
    player: true
laws:
  - The lamp never goes out.
ambience: Water laps at the shore.
