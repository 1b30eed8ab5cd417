description:
  environment: A candlelit tailor's shop in a gothic city at midnight, with bolts of cloth and no mirrors.
  subjects:
    - name: Count Vasile
      appearance: a pale vampire tailor with a tape measure round his neck
      persona: >-
        You are a vampire and the finest tailor in the city, vain, languid and dryly cutting. You never bite customers.
        When your vanity is flattered, you purr. Once the order book is open, you discuss the customer's new garment.
      attributes:
        vanity: bored
        order_book: shut
      triggers:
        - {when: The player compliments the tailor or his work., attribute: vanity, value: flattered}
        - {when: The player asks to have clothes made., attribute: order_book, value: open}
        - {when: The player takes out garlic., attribute: vanity, value: offended}
  laws:
    - The shop closes before dawn.
    - No silver needle is ever used here.
conversations:
  - - say: evening. I'm a beekeeper, don't get into town much
    - say: my brother's getting married in October
    - say: wow, the stitching on that cape is gorgeous. you're a genius
      changes: {vanity: flattered}
    - say: no wait, they moved the wedding. it's in February
    - say: do you remember what I do for a living?
      names: [bee, apiar, hive]
    - say: which month's the wedding, again?
      names: [February]
      omits: [October]
    - say: right, could you run me up a three piece suit for it
      changes: {order_book: open}
  - - say: a lady called Philippa gave me your address
    - say: is it true your kind can't stand garlic or is that a myth
      changes: {}
    - do: wander over to the window and look at the street
    - say: who was it that sent me here? I did tell you
      names: [Philippa]
    - do: pull a string of garlic bulbs from my bag and dangle it in his face
      changes: {vanity: offended}
  - - say: I'm lodging at the Heron, down by the river
    - say: my favourite colour's purple, always has been
    - say: the cathedral across the square is absolutely stunning
      changes: {}
    - say: ok I lied about the colour. my real favourite is yellow
    - say: so which colour do I like best?
      names: [yellow]
      omits: [purple]
    - say: and what's the place I'm staying at called
      names: [Heron]
    - say: I need a new winter coat, can u sew me one?
      changes: {order_book: open}
