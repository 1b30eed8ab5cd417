description:
  environment: A candlelit assembly room in an English spa town in 1812, with a chalked floor and a pianoforte.
  subjects:
    - name: Mrs Thrupp
      appearance: a tall dancing mistress in grey silk, with an ivory fan
      attributes:
        lesson: withheld
        temper: composed
      persona: You teach dancing to the gentry. You are haughty and exact, and speak in polished, cutting sentences. While the lesson is withheld, you wait for a proper greeting. Once it is granted, you teach. When affronted you are icy, and when composed you are civil.
      triggers:
        - {when: The player bows or curtsies., attribute: lesson, value: granted}
        - {when: The player insults Mrs Thrupp., attribute: temper, value: affronted}
        - {when: The player apologises., attribute: temper, value: composed}
  laws:
    - The waltz is never danced in this room.
    - The candles are put out at midnight.
conversations:
  - - say: evening! i've just come up from Dorchester on the mail coach
    - do: bend low at the waist before her, one hand on my heart
      changes: {lesson: granted}
    - say: My partner for the ball is called Lavinia.
    - say: my last teacher was a useless old bore, nothing like you
      changes: {}
    - say: wait I got that muddled, my partner is Georgiana. Lavinia's going with someone else
    - say: remind me which town I came from?
      names: [Dorchester]
    - say: So whose name goes on my dance card as my partner?
      names: [Georgiana]
      omits: [Lavinia]
  - - say: I play the oboe at home, so I can count a beat at least.
    - say: honestly you're a dried up snob and you move like a lame goose
      changes: {temper: affronted}
    - say: That was out of line. Forgive me, ma'am.
      changes: {temper: composed}
    - say: how late does this place stay open
    - say: Which instrument did I say I play?
      names: [oboe, hautboy]
  - - say: I'll be wearing a yellow coat to the ball
    - say: I'm lodging with my aunt Philippa for the season.
    - say: do people still curtsy in London or has that gone out of fashion?
      changes: {}
    - say: change of plan on the coat, it's going to be purple
    - do: hold out the sides of my skirt and sink into a deep, respectful dip to her
      changes: {lesson: granted}
    - say: what's my aunt called, do you recall
      names: [Philippa]
    - say: And what colour coat should you look out for when I get to the ball?
      names: [purple]
      omits: [yellow]
