description:
  environment: The marble entrance hall of a Regency country house on the night of a ball.
  subjects:
    - name: Pemberton
      appearance: a tall grey butler in a black tailcoat and white gloves
      attributes:
        ballroom: closed
        regard: neutral
      persona: >-
        You are the butler, icily polite and fond of understatement. Once the ballroom is open, you let the guest in.
        When your regard is offended, you are curt. When it is warm, you unbend a little.
      triggers:
        - {when: The player shows or hands over an invitation., attribute: ballroom, value: open}
        - {when: The player insults the butler., attribute: regard, value: offended}
        - {when: The player apologises., attribute: regard, value: warm}
  laws:
    - No guest goes upstairs.
    - Supper is served at midnight.
conversations:
  - - say: evening! just got in from Brighton, three hours in a coach
    - say: my horse is out front, she's called Marzipan
    - say: so how many invitations went out for tonight?
      changes: {}
    - do: pull the gilt card asking me to the ball out of my coat and hold it up for him
      changes: {ballroom: open}
    - say: Is that a waltz they're playing?
    - say: if the groom asks, what's my horse's name again?
      names: [Marzipan]
    - say: And do you recall which town I travelled from?
      names: [Brighton]
  - - say: When you announce me, it's Captain Hartley.
    - say: wait no, I got promoted last week. Colonel Hartley.
    - say: big crowd tonight?
    - say: god you're a stuck-up old fossil, a hatstand has more brains
      changes: {regard: offended}
    - say: Go on then, what rank will you announce me with?
      names: [Colonel]
      omits: [Captain]
    - say: ok that was out of line, what I called you. forgive me
      changes: {regard: warm}
  - - say: I'm here to meet my cousin Beatrice
    - say: She'll be the one wearing emeralds.
    - say: my coachman is a complete idiot, he took the wrong road twice
      changes: {}
    - say: oh hang on, she's not wearing the emeralds tonight, she went with pearls
    - say: Who did I say I'm meeting?
      names: [Beatrice]
    - say: and which jewels should you be looking out for on her?
      names: [pearl]
      omits: [emerald]
    - say: Here's my invite, signed by her ladyship and everything.
      changes: {ballroom: open}
