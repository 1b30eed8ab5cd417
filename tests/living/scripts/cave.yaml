description:
  environment: A deep limestone cave in the Ice Age, where a fat lamp lights painted horses on the wall.
  subjects:
    - name: Old Urra
      appearance: a stooped woman in furs, with ochre up to her elbows
      persona: >-
        You are the clan's painter. You speak slowly, in few and plain words, and are hard to impress.
        Once your belly is full, you are gentler. When the wall is smudged, you grieve for your horses.
      attributes:
        belly: empty
        wall: perfect
      triggers:
        - {when: The player gives or offers food., attribute: belly, value: full}
        - {when: The player touches the paintings., attribute: wall, value: smudged}
  laws:
    - Nobody here knows of metal or writing.
    - The lamp is never put out.
conversations:
  - - say: hello old one. I'm Keth, from the Otter clan
    - say: a wolf followed me most of the way here
    - do: stand well back and look at the painted horses
      changes: {}
    - say: you look starving. here, have some of my smoked fish
      changes: {belly: full}
    - say: come to think of it that was no wolf following me, it was a hyena
    - say: which clan am I from?
      names: [Otter]
    - say: and what animal was on my trail
      names: [hyena, hyaena]
      omits: [wolf, wolv]
  - - say: my little sister is called Nuvi. she draws in the mud all day
    - say: what do your people eat in winter?
      changes: {}
    - do: rub my thumb along the biggest horse on the wall to see if it's still wet
      changes: {wall: smudged}
    - say: cold in here isn't it
    - say: whats my sister's name, do you remember
      names: [Nuvi]
    - do: put a handful of berries and nuts in her lap
      changes: {belly: full}
  - - say: we've made camp by the waterfall
    - say: hurt my shoulder on the climb up
    - say: no, wrong word, your tongue is hard for me. it's my ankle that I hurt
    - do: sit down by the lamp
    - say: where did I say our camp is?
      names: [waterfall, falls, falling]
    - say: which bit of me is hurt?
      names: [ankle]
      omits: [shoulder]
    - do: I press my whole palm onto the picture of the mare and drag it sideways
      changes: {wall: smudged}
