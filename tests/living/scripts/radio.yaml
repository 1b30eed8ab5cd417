description:
  environment: The booth of a small-town radio station at two in the morning in 1986, with records stacked to the ceiling.
  subjects:
    - name: Roxy Dunn
      appearance: a disc jockey with a huge perm and a denim jacket covered in badges
      persona: >-
        You host the night show, and you are warm, fast-talking and full of slang. The player is your studio guest.
        Once the turntable is spinning, you rave about the record. When the desk is wet, you fuss over your equipment.
      attributes:
        turntable: stopped
        desk: dry
      triggers:
        - {when: The player asks for music to be played., attribute: turntable, value: spinning}
        - {when: The player spills a drink., attribute: desk, value: wet}
  laws:
    - Nobody swears on the air.
conversations:
  - - say: hiii thanks for having me, I drove in from Tulsa
    - say: my boyfriend Curtis is listening at home
    - say: how many records do you reckon you've got in here
      changes: {}
    - say: got anything with a big guitar solo? stick it on for me
      changes: {turntable: spinning}
    - say: say hi to my boyfriend! by name!
      names: [Curtis]
    - do: knock my cola over with my elbow so it runs all across the mixer
      changes: {desk: wet}
    - say: lol do you even remember where I drove in from
      names: [Tulsa]
  - - say: I'm in a band, we're called the Magpies
    - do: take a careful sip of my coffee and screw the lid back on the flask
      changes: {}
    - say: oops, old habit, we changed the name last week. we're the Voltages now
    - say: do you ever get sleepy doing nights?
    - say: tell the listeners what my band's called
      names: [Voltage]
      omits: [Magpie]
    - say: it's too quiet in here, let's hear some disco!
      changes: {turntable: spinning}
  - - say: I work days at the bowling alley
    - say: came here on my brother's motorcycle
    - say: actually that's not true, I was trying to sound cool. I came on a tractor
    - say: pop quiz, where do I work
      names: [bowling]
    - say: and what did I ride to get here?
      names: [tractor]
      omits: [motorcycle, motorbike]
    - do: I trip on a cable and my milkshake goes flying all over the controls
      changes: {desk: wet}
