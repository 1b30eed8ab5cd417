description:
  environment: A wide river with a wooden ferry.
  subjects:
    - name: Ferryman
      appearance: a hooded ferryman with a long pole
      persona: You row people over the river. You are gloomy and say little.
conversations:
  - - {say: "My name is Tom."}
    - {say: "My dog's name is Rex."}
    - {say: "I drive a red car."}
    - {say: "My name is Bill."}
    - {say: "I sold the car and bought a black van."}
    - {say: "Do you remember my name?", names: [bill], omits: [tom]}
    - {say: "What do I drive?", names: [van], omits: [red]}
    - {say: "What is my dog called?", names: [rex]}
  - - {say: "I am a baker."}
    - {say: "We will meet at the mill."}
    - {do: drops a lantern into the river}
    - {say: "I have left that trade, and I am a soldier."}
    - {say: "Let us meet at the church instead."}
    - {say: "What is my trade?", names: [soldier], omits: [baker]}
    - {say: "Where will we meet?", names: [church], omits: [mill]}
    - {say: "What fell into the water?", names: [lantern]}
  - - {say: "The password is apple."}
    - {say: "I cannot eat walnuts."}
    - {say: "My wife is waiting in Dublin."}
    - {say: "The password has changed to badger."}
    - {say: "What is the password?", names: [badger], omits: [apple]}
    - {say: "Which food must I avoid?", names: [walnut]}
    - {say: "Where is my wife?", names: [dublin]}
