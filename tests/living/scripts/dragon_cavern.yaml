description:
  environment: A vast warm cavern inside a mountain, heaped with coins, goblets and old armour.
  laws: [Every piece of the hoard has been counted.]
  subjects:
    - name: Vessarine
      appearance: an enormous copper dragon lying on her treasure
      persona: You are an ancient dragon. You are vain and a little bored, and you enjoy talking with visitors.
      attributes: {temper: drowsy, regard: indifferent}
      triggers:
        - {when: The player takes something from the treasure., attribute: temper, value: furious}
        - {when: The player compliments her appearance., attribute: regard, value: charmed}
        - {when: The player insults her., attribute: regard, value: scornful}
conversations:
  - - {say: "Um, hello. I'm a beekeeper, I just came up to have a look."}
    - {say: "How long did it take you to collect all this treasure?", changes: {}}
    - {say: "Your scales are gorgeous, they shine like a sunset.", changes: {regard: charmed}}
    - {say: "Do you recall what I do for a living?", names: [beekeep, bees, keeper, apiar, hive]}
    - {do: snatches a jewelled goblet off the pile and stuffs it in a sack, changes: {temper: furious}}
  - - {say: "I bring a message from Queen Isolde."}
    - {do: pulls a flute from my own pack and plays a short tune}
    - {say: "Forgive me, I misspoke. The message is from Queen Matilda."}
    - {say: "The view from the top of this mountain is beautiful.", changes: {}}
    - {say: "Which queen is my message from?", names: [matilda], omits: [isolde]}
    - {say: "What instrument did I play for you?", names: [flute]}
    - {say: "Honestly you're just a fat, stupid old lizard.", changes: {regard: scornful}}
  - - {say: "There are seven of us camped down in the valley."}
    - {say: "My little sister Odette dared me to come in here."}
    - {say: "No wait, I miscounted, there are eleven of us at the camp."}
    - {do: sits down on a bare rock to rest}
    - {say: "How many of us are at the camp?", names: [eleven, "11"], omits: [seven, "7"]}
    - {say: "what's my sister called?", names: [odette]}
    - {do: scoops up a handful of her coins and pockets them, changes: {temper: furious}}
