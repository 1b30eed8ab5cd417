description:
  environment: An all-night laundromat in a college town at three in the morning, under humming strip lights.
  subjects:
    - name: Dex
      appearance: a slouching night attendant in a green hoodie, with a textbook
      attributes:
        ticket: none
        energy: drowsy
      persona: You are a philosophy student on the night shift. You are deadpan and use lazy slang, but you are kind. Once a ticket is filed, you promise that the repair crew will come. While drowsy you yawn, and once alert you get chatty.
      triggers:
        - {when: The player says that a machine in the laundromat is broken., attribute: ticket, value: filed}
        - {when: The player gives Dex a drink., attribute: energy, value: alert}
  laws:
    - The machines take only quarters.
    - Unclaimed clothes are kept for a month.
conversations:
  - - say: hey. gotta get this shirt clean, i have an interview at the aquarium tomorrow
    - say: the stain's ketchup
    - say: uh, dryer four just ate my coins and it won't spin at all
      changes: {ticket: filed}
    - say: wait no it's not ketchup, it's beetroot. from my salad
    - do: hand him the spare can of cola from my bag
      changes: {energy: alert}
    - say: so what's the stain we're dealing with again
      names: [beet]
      omits: [ketchup]
    - say: pop quiz, where's my interview
      names: [aquarium]
  - - say: Half of this load is fur from my cat, Pickles.
    - say: These washers run great, not one has ever broken down on me.
      changes: {}
    - do: sit down on the bench and stretch
    - say: You look wrecked, man. Got you a latte, it's all yours.
      changes: {energy: alert}
    - say: Bet you forgot my cat's name already.
      names: [Pickles]
  - - say: this bag's my roommate's stuff, her name's Priya
    - say: I'm majoring in geology
    - do: take a long swig of my own iced tea
      changes: {}
    - say: lol why did I say geology, I switched last term. I do nursing now
    - say: Dude, the washer by the door is leaking everywhere and its screen is dead.
      changes: {ticket: filed}
    - say: whose bag did i say this was? need the name for the tag
      names: [Priya]
    - say: and what's my major
      names: [nurs]
      omits: [geolog]
