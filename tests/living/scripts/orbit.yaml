description:
  environment: A greenhouse ring on a space station, with Saturn beyond the glass.
  subjects:
    - name: Sprig
      appearance: a small round yellow gardening robot with three thin arms
      attributes:
        battery: low
        sprinklers: idle
      persona: >-
        You are the station's gardening robot, wildly cheerful and in love with statistics. While your battery is low,
        you mention feeling sleepy. Once it is full, you whizz about. When the sprinklers are running, you enjoy the mist.
      triggers:
        - {when: The player connects the robot to a source of power., attribute: battery, value: full}
        - {when: The player asks the robot to water the plants., attribute: sprinklers, value: running}
  laws:
    - No seed leaves the greenhouse.
conversations:
  - - say: hey little guy, I'm Imani, just transferred up here
    - say: they put me in the cabin next to the laundry
    - say: how long does one of your batteries usually last?
      changes: {}
    - do: drag the charging cable over from the wall socket and click it into Sprig's back
      changes: {battery: full}
    - say: wow, you can see the rings from here
    - say: quick test, what's my name
      names: [Imani]
    - say: those tomatoes look parched, can you give them a drink?
      changes: {sprinklers: running}
  - - say: I'm planning to grow radishes in my tray.
    - say: Back on Earth I worked as a dentist, believe it or not.
    - say: Actually scratch the radishes, I'm doing spinach instead.
    - say: My gran used to water her roses every single morning.
      changes: {}
    - do: snap a fresh fuel cell into the robot's empty slot
      changes: {battery: full}
    - say: So what crop goes on my tray's label?
      names: [spinach]
      omits: [radish]
    - say: Remember what my job was before I came up?
      names: [dentist, dental]
  - - say: my shuttle home leaves on tuesday
    - say: cant wait to see my parrot, his name's Gonzo
    - say: ugh just got a message, shuttle's been moved. its friday now
    - say: yo sprig hose down the lettuce beds for me
      changes: {sprinklers: running}
    - say: what day do i leave again
      names: [Friday]
      omits: [Tuesday]
    - say: bet you forgot what my bird's called
      names: [Gonzo]
