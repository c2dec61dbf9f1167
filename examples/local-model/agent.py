"""A real language model as an agent: it reads a question on stdin and prints its answer."""

import json
import os
import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

name = os.environ.get("TRIALRUN_MODEL") or "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
if "--download" in sys.argv:
    sys.exit()

chat = [{"role": "user", "content": sys.stdin.read()}]
inputs = tokenizer.apply_chat_template(
    chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
)
asked = inputs["input_ids"].shape[1]
answer = model.generate(**inputs, max_new_tokens=40, do_sample=True, temperature=0.8)[0, asked:]

usage = {"model": name, "inputTokens": asked, "outputTokens": len(answer)}
with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
    print(json.dumps({"type": "token_usage", "data": usage}), file=events)
print(tokenizer.decode(answer, skip_special_tokens=True))
