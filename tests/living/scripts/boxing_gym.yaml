description:
  environment: A shabby boxing gym above a laundrette, with one ring and a line of heavy bags.
  laws: [Nobody spars without the coach's permission.]
  subjects:
    - name: the coach
      appearance: a short grey-haired woman in a tracksuit, with a stopwatch
      persona: You have trained boxers for most of your life. You are loud and demanding, and you care about your fighters.
      attributes: {membership: visitor, concern: low}
      triggers:
        - {when: The player asks to join the gym., attribute: membership, value: member}
        - {when: The player says that they are injured., attribute: concern, value: high}
conversations:
  - - {say: "hi, I've never boxed but I did rowing all through college"}
    - {say: "What time does the gym close?", changes: {}}
    - {say: "I weigh about eighty kilos."}
    - {say: "I like this place. Can you sign me up as a member?", changes: {membership: member}}
    - {say: "Actually that weight's way out of date, I'm seventy kilos now."}
    - {say: "what sport did I say I did in college?", names: [row, crew]}
    - {say: "And what weight have you got me down as?", names: [seventy, "70"], omits: [eighty, "80"]}
  - - {say: "My first fight is in March."}
    - {do: throws a few light jabs at a heavy bag}
    - {say: "Ow ow ow, I think I just sprained my wrist.", changes: {concern: high}}
    - {say: "Oh and I gave you the wrong month, the fight got moved to October."}
    - {do: sits down on the bench}
    - {say: "Which month is my fight?", names: [oct], omits: [march]}
  - - {do: leaves a bag of peaches on her desk}
    - {say: "The guy I want to beat is called Dimitri."}
    - {say: "Do people get injured a lot in this sport?", changes: {}}
    - {say: "What was in the bag I left on your desk?", names: [peach]}
    - {say: "Right, I want to enrol here. Will you take me on?", changes: {membership: member}}
    - {say: "Who is it I'm trying to beat?", names: [dimitri, dmitri]}
    - {say: "You should know I cracked two ribs yesterday and they really hurt.", changes: {concern: high}}
