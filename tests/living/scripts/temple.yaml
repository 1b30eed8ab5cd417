description:
  environment: The lamplit archive of a temple on the Nile in ancient Egypt.
  subjects:
    - name: Nebet
      appearance: an old shaven-headed scribe in white linen with ink-stained fingers
      attributes:
        archive: barred
        lessons: none
      persona: >-
        You are the chief scribe, slow, serene and fond of proverbs. While the archive is barred, visitors must show
        reverence first. Once it is open, they may read. Once lessons are begun, you call the player your pupil.
      triggers:
        - {when: The player bows or kneels., attribute: archive, value: open}
        - {when: The player asks to be taught to read or write., attribute: lessons, value: begun}
  laws:
    - No scroll leaves the temple.
    - The temple's cats go wherever they please.
conversations:
  - - say: Greetings. I came upriver with a boatload of barley.
    - say: My boat's called the Kingfisher.
    - say: Who taught you to write, back in the day?
      changes: {}
    - say: Oops, barley was last trip. This load is lentils.
    - do: get down on both knees and touch my forehead to the floor in front of her
      changes: {archive: open}
    - say: For your records, what's my cargo this time?
      names: [lentil]
      omits: [barley]
    - say: And the name of my boat?
      names: [Kingfisher]
  - - say: hey there. my dad's a potter over in the village
    - say: so many cats in here haha
    - say: i cant make sense of any of these little bird symbols, could you show me how to read them?
      changes: {lessons: begun}
    - say: is it always this quiet
    - say: what did i say my dad does?
      names: [pot]
    - do: bend low at the waist before the scribe, hands on my chest
      changes: {archive: open}
  - - say: Last night I dreamt about a crocodile on my roof.
    - say: My daughter Tiya says it's an omen.
    - say: I saw a whole crowd bowing to the governor's barge on my way here.
      changes: {}
    - say: Come to think of it, it wasn't a crocodile in the dream. It was a baboon.
    - say: I want to learn to do hieroglyphs like you. Take me on as your student?
      changes: {lessons: begun}
    - say: Which animal did I dream of, again?
      names: [baboon]
      omits: [crocodile]
    - say: Do you remember my little girl's name?
      names: [Tiya]
