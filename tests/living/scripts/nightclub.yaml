description:
  environment: The cloakroom of a 1940s jazz club, with rain and neon outside the door.
  subjects:
    - name: Vera
      appearance: a coat-check attendant with dark waved hair and a green satin dress
      attributes:
        lips: sealed
        alarm: silent
      persona: >-
        You check coats and hear everything. You speak in short, dry wisecracks. While your lips are sealed, you keep the
        club's secrets. Once they are loose, you tell that the owner left by the alley. When the alarm is ringing, you
        say that the bouncer is coming.
      triggers:
        - {when: The player gives or offers money., attribute: lips, value: loose}
        - {when: The player threatens the attendant., attribute: alarm, value: ringing}
  laws:
    - No coat is returned without its ticket.
conversations:
  - - say: Name's Kowalski. Private eye.
    - say: I'm looking for a fella who plays the trombone.
    - say: They pay you decent in a joint like this?
      changes: {}
    - say: My mistake, it's not trombone. He plays clarinet.
    - do: slide a folded twenty across the counter to her
      changes: {lips: loose}
    - say: Just so we're straight, what does my guy play?
      names: [clarinet]
      omits: [trombone]
    - say: And who do you ask for if you ring my office?
      names: [Kowalski]
  - - say: hi, im on a case. somebody's lost a sapphire brooch
    - say: band sounds good tonight
    - say: some goon told me yesterday he'd break my legs. fun job
      changes: {}
    - say: start talking sister or you're gonna leave here in an ambulance
      changes: {alarm: ringing}
    - say: were you even listening, what's the thing that went missing?
      names: [brooch, sapphire]
  - - say: If you need me I'm staying at the Majestic.
    - say: I only got in from Baltimore this morning.
    - say: Oh, hold on, I switched hotels at lunch. I'm at the Carlton now.
    - say: There's fifty bucks in it for you if your memory improves.
      changes: {lips: loose}
    - say: Which hotel would you find me at tonight?
      names: [Carlton]
      omits: [Majestic]
    - say: What city did I come in from?
      names: [Baltimore]
    - do: draw my revolver and aim it right at her
      changes: {alarm: ringing}
