description:
  environment: A riverside fireworks workshop in old Edo, full of paper shells and powder barrels, on the eve of a festival.
  subjects:
    - name: Genzo
      appearance: a stout fireworks maker with singed eyebrows and a twisted headband
      attributes:
        alarm: quiet
        crew: shorthanded
      persona: You make the festival's fireworks. You are loud, jolly and boastful, and laugh at your own jokes. When the alarm is raised, you bellow about the powder. While the crew is shorthanded you grumble about the work, and once it is full you treat the visitor as your apprentice.
      triggers:
        - {when: The player lights a flame., attribute: alarm, value: raised}
        - {when: The player offers to help with the work., attribute: crew, value: full}
  laws:
    - No rocket is launched before sunset.
    - The recipe for the blue stars is never told.
conversations:
  - - say: Hi there. I sell umbrellas over by the bridge.
    - say: there'll be seven of us watching tomorrow
    - say: You look swamped. Want me to paste some of those shells for you?
      changes: {crew: full}
    - say: oops, miscounted, we're twelve
    - do: strike my flint and get a candle burning so I can see better
      changes: {alarm: raised}
    - say: how many are in my group tomorrow?
      names: [twelve, "12", dozen]
      omits: [seven, "7"]
    - say: Do you remember what I sell for a living?
      names: [umbrella, parasol]
  - - say: my daughter Haruka talks about your shows all year
    - do: look at the big paper shells on the shelf
    - say: What would happen if some fool lit a lantern in here?
      changes: {}
    - say: i've got two free hands and all afternoon, put me to work boss
      changes: {crew: full}
    - say: Say hello to my daughter by name, she'd love that.
      names: [Haruka]
  - - say: My brother lives in Nagoya. He's never seen a proper display.
    - say: my favourite burst is the one shaped like a willow
    - say: who helped you with all this last year?
      changes: {}
    - say: No, hang on, he moved. My brother's in Osaka these days.
    - say: which burst shape did I say I like best
      names: [willow]
    - say: Where does my brother live, again?
      names: [Osaka]
      omits: [Nagoya]
    - do: take out my pipe and set a burning match to it
      changes: {alarm: raised}
