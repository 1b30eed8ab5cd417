description:
  environment: The roof of a ruined tower block, forty years after the floods, with beehives above a drowned city.
  subjects:
    - name: Mother Odile
      appearance: a broad old beekeeper in a veil made of window mesh
      attributes:
        swarm: calm
        trade: closed
      persona: You keep the last bees in the city. You are slow, solemn and gentle, and fond of short proverbs. When the swarm is angry, you tell the visitor to stand still. While trade is closed you part with no honey, and once it is open you bargain.
      triggers:
        - {when: The player hits a beehive., attribute: swarm, value: angry}
        - {when: The player gives or offers seeds., attribute: trade, value: open}
  laws:
    - A queen bee is never sold.
    - Nobody drinks the floodwater.
conversations:
  - - say: Paddled three days to get here. My canoe's called the Marigold.
    - say: the honey's for my friend Tobias, he's got a bad cough
    - say: I've got a packet of sunflower pips for planting, never opened. Yours if you want it.
      changes: {trade: open}
    - say: sorry, I'm so tired. Tobias is fine, it's Ruben who has the cough
    - say: what did I say my boat's name was
      names: [Marigold]
    - say: Who's the sick one I'm getting this for?
      names: [Ruben]
      omits: [Tobias]
    - do: give the nearest hive a good hard kick
      changes: {swarm: angry}
  - - say: our camp's in the old stadium
    - do: step carefully around the hives without touching any of them
      changes: {}
    - say: Quite a view you have up here.
    - do: whack one of the bee boxes with my paddle
      changes: {swarm: angry}
    - say: If you ever need to find us, do you know where we're camped?
      names: [stadium]
  - - say: Before the floods my dad was a plumber.
    - say: I'm heading north when I leave here
    - say: where did you ever find the seeds for all these flowers?
      changes: {}
    - say: hm, no, the current's too strong that way. I'll go west instead
    - do: pour a handful of clover seed from my pouch into her palm
      changes: {trade: open}
    - say: what was my father's job, did I tell you?
      names: [plumb]
    - say: Which direction did I settle on?
      names: [west]
      omits: [north]
