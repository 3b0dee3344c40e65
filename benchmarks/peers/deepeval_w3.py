"""DeepEval's fastest setting: one metric, with one score for all three criteria (nine calls)."""

from common import CONCURRENCY, CRITERIA, MODEL, SYSTEM, N, async_client, done, situation
from deepeval.dataset import ConversationalGolden
from deepeval.metrics import ConversationalGEval
from deepeval.simulator import ConversationSimulator
from deepeval.test_case import MultiTurnParams, Turn
from deepeval_common import model, run

client, llm = async_client(), model()


async def agent(input, turns):
    messages = [{"role": "system", "content": SYSTEM}]
    messages += ({"role": turn.role, "content": turn.content} for turn in turns)
    if messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": input})
    reply = await client.chat.completions.create(model=MODEL, messages=messages)
    return Turn(role="assistant", content=reply.choices[0].message.content)


simulator = ConversationSimulator(
    model_callback=agent, simulator_model=llm, max_concurrent=CONCURRENCY
)
# With no expected_outcome, which would add a call to every turn.
goldens = [ConversationalGolden(scenario=situation(i)) for i in range(N)]
cases = simulator.simulate(goldens, max_user_simulations=4)
assert all(len(case.turns) == 8 for case in cases)
metric = ConversationalGEval(
    name="Criteria",
    evaluation_steps=CRITERIA,
    model=llm,
    evaluation_params=[MultiTurnParams.CONTENT],
)
done(*run(cases, [metric]))
