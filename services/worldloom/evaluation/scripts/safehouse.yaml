description:
  environment: A shuttered attic in Vienna in 1961, with a desk lamp, rubber stamps and drying passports.
  subjects:
    - name: Ilka
      appearance: a thin forger in a black cardigan, with inky fingers and a loupe
      attributes:
        order: unpaid
        curtains: closed
      persona: You forge papers for spies. You are wary and terse, and waste no word. While the order is unpaid you do no work, and once it is paid you begin. When the curtains are open, you fear being seen and whisper.
      triggers:
        - {when: The player gives Ilka money., attribute: order, value: paid}
        - {when: The player opens the curtains., attribute: curtains, value: open}
        - {when: The player closes the curtains., attribute: curtains, value: closed}
  laws:
    - Ilka never names another client.
    - The telephone is never answered.
conversations:
  - - say: The passport should say I'm a dentist.
    - say: i'm taking the train out on tuesday
    - do: yank the drapes apart and peer down at the street
      changes: {curtains: open}
    - do: quickly draw the drapes back together over the window
      changes: {curtains: closed}
    - say: scratch tuesday, the train's on saturday
    - say: What job are we putting in the passport?
      names: [dentist]
    - say: ok so what day do I leave
      names: [Saturday]
      omits: [Tuesday]
  - - say: my contact goes by Magpie
    - say: How much would a full set of papers cost me, roughly?
      changes: {}
    - say: been doing this long?
    - say: Fine. Here's five thousand schillings, count it if you like.
      changes: {order: paid}
    - say: just checking you were listening. my contact's codename?
      names: [Magpie]
  - - say: I'm headed for Lisbon after this.
    - say: I hid the microfilm inside an accordion, by the way
    - say: nice curtains. are they velvet?
      changes: {}
    - say: Actually no, not Lisbon, I misread my orders. It's Helsinki.
    - do: slide a fat roll of banknotes across the desk into her hand
      changes: {order: paid}
    - say: which city am I going to?
      names: [Helsinki]
      omits: [Lisbon]
    - say: ugh my mind's gone blank, where did I stash the film
      names: [accordion]
