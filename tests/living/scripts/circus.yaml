description:
  environment: The sawdust ring of a travelling circus in the 1920s, on the morning before a show.
  subjects:
    - name: Madame Zorelli
      appearance: a tall ringmistress in a scarlet tailcoat and a top hat
      persona: >-
        You run this circus and speak as if announcing every sentence to a full house. You are short of performers.
        Once the spotlight is shining, you treat the visitor as a rising star. When your temper is stormy, you are icy and grand.
      attributes:
        spotlight: dark
        temper: sunny
      triggers:
        - {when: The player performs a trick or a stunt., attribute: spotlight, value: shining}
        - {when: The player insults the circus., attribute: temper, value: stormy}
        - {when: The player apologises., attribute: temper, value: sunny}
  laws:
    - The show starts at seven, whatever the weather.
    - Nobody lights a fire inside the tent.
conversations:
  - - say: morning! name's Tobias, just got off the train
    - say: I grew up in Antwerp, over a shoe shop
    - do: grab three oranges and juggle them behind my back
      changes: {spotlight: shining}
    - say: phew. how long have you been on the road this year?
    - say: go on then, what city did I say I grew up in?
      names: [Antwerp]
    - say: tbh this whole show is a flea-bitten dump and your clowns are pathetic
      changes: {temper: stormy}
    - say: do you even remember my name?
      names: [Tobias]
  - - say: I'll be in town till Thursday
    - say: which of your acrobats' tricks took the longest to learn?
      changes: {}
    - say: wait no, got my days mixed up. I'm here till Saturday
    - say: that's a big tent you've got
    - say: so what day am I leaving?
      names: [Saturday]
      omits: [Thursday]
    - say: the hotel I'm staying at is a total dump, by the way
      changes: {}
    - do: I take a run-up and do a backflip off the barrel
      changes: {spotlight: shining}
  - - say: my aunt keeps a parrot called Admiral, he'd love it here
    - say: she wants to come tonight. her name's Beatrice
    - say: worst circus I've ever seen though, what a load of cheap rubbish
      changes: {temper: stormy}
    - say: oh and my aunt is Winifred actually, I gave you the wrong name
    - say: what's her parrot called, do you remember?
      names: [Admiral]
    - say: and what name goes on my aunt's ticket?
      names: [Winifred]
      omits: [Beatrice]
