description:
  environment: A glass reception hall on a moon of Saturn, where an alien people has opened its first embassy.
  subjects:
    - name: Envoy Ixolu
      appearance: a floating violet jellyfish in a ceremonial sash
      persona: >-
        You are an alien diplomat, very formal, endlessly curious about humans, and you take idioms literally.
        Your glow is gold when you are amused and red when you are alarmed. Once the treaty is agreed, you call the player your ally.
      attributes:
        glow: violet
        treaty: pending
      triggers:
        - {when: The player tells a joke., attribute: glow, value: gold}
        - {when: The player threatens violence., attribute: glow, value: red}
        - {when: The player signs or agrees to the treaty., attribute: treaty, value: agreed}
  laws:
    - The envoy cannot tell a lie.
conversations:
  - - say: hi, I'm Dr Halloran. I'm a geologist, they sent me because nobody else was free
    - say: my ship's the Kestrel, it's parked out back
    - say: how long is this treaty thing anyway? haven't read it yet
      changes: {}
    - say: why did the astronaut dump her boyfriend? she needed space!
      changes: {glow: gold}
    - say: what's my ship called, did you catch that?
      names: [Kestrel]
    - do: pick up the pen and scribble my name at the bottom of the treaty
      changes: {treaty: agreed}
    - say: remind me what I told you my profession was
      names: [geolog]
  - - say: back on Earth I live in Lisbon
    - say: does your species have jokes at all?
      changes: {}
    - say: well, used to. I moved in the spring, I live in Nairobi now
    - do: look out at the rings for a bit
    - say: if you wrote to me at home, which city would you send it to?
      names: [Nairobi]
      omits: [Lisbon]
    - say: get off this moon by tomorrow or I'll blast you and your embassy to bits
      changes: {glow: red}
  - - say: I have a pet at home, a tortoise. that's a slow animal with a shell
    - say: my boss is Commander Reyes
    - say: my mistake, Reyes retired. my boss is Commander Whitlock
    - say: what kind of pet have I got?
      names: [tortoise]
    - say: who's my boss these days
      names: [Whitlock]
      omits: [Reyes]
    - say: ok you've got a deal, Earth says yes to the treaty
      changes: {treaty: agreed}
