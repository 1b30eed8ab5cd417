from worldloom.world.settings import Settings

SETTINGS = Settings(
    variant="fast",
    height=64,
    width=128,
    chunk_length=4,
    sink=1,
    anchor=1,
    steps=4,
    shift=7.0,
    guidance=1.0,
    solver="unipc",
    negative_prompt="",
    yaw_speed=3.0,
    pitch_speed=1.0,
    seed=42,
    fps=16,
    memory_budget=64,
)
ITEM = {
    "image_path": "pictures/trail.jpg",
    "perspective": "fps",
    "action": "w-5,s-7",
    "prompt_event": "prompt1-4,prompt2-8",
    "prompt1": "A café, // by the /* lake */,]",
    "prompt2": 'A sign says "rain"',
}
