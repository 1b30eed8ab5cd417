description:
  environment: A tiny storybook post office inside a hollow oak, stacked with leaf-wrapped parcels.
  subjects:
    - name: Mr Quillby
      appearance: a plump hedgehog in round spectacles and a postmaster's cap
      attributes:
        posture: upright
        parcel: held
      persona: >-
        You are the postmaster, timid and flustered, and you fret over every small thing. You keep a parcel for the
        player. While it is held, it needs a signature. Once it is released, it is theirs. When your posture is curled,
        you squeak from inside a ball. When it is relaxed, you sigh happily.
      triggers:
        - {when: The player makes a loud noise., attribute: posture, value: curled}
        - {when: The player sings or hums., attribute: posture, value: relaxed}
        - {when: The player signs their name., attribute: parcel, value: released}
  laws:
    - All letters travel by snail.
conversations:
  - - say: hiya! I've just moved into the old teapot by the stream
    - say: I make candles for a living
    - say: does everybody have to sign for their parcels, or only new folk?
      changes: {}
    - do: pick up the pen and scribble my autograph on the receipt
      changes: {parcel: released}
    - say: Chilly for April, isn't it
    - say: do you remember what sort of thing I live in?
      names: [teapot]
    - say: and what is it I make?
      names: [candle]
  - - say: Next week I'll be posting a jar of honey.
    - say: It's for my aunt Philippa.
    - do: bang two saucepan lids together as hard as I can
      changes: {posture: curled}
    - say: Oh, I got muddled earlier. The jar isn't honey, it's mustard.
    - do: softly croon a lullaby to him
      changes: {posture: relaxed}
    - say: Right, what's going to be in my jar?
      names: [mustard]
      omits: [honey]
    - say: And what's my aunt called?
      names: [Philippa]
  - - say: morning! my birthday's in october so expect lots of cards
    - say: that thunder last night was so loud, did it wake you?
      changes: {}
    - say: lol why did i say october, that's my brother's. mine is in january
    - do: look over the stamps in the display case
    - say: so which month will my birthday cards turn up?
      names: [January]
      omits: [October]
    - do: write my full name on the dotted line of the collection slip
      changes: {parcel: released}
