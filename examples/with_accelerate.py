"""python -m examples.with_accelerate PACKS, or torchrun --nproc-per-node 2 -m examples.with_accelerate PACKS"""

import torch
from accelerate import Accelerator

import packtool.accelerate
from examples.checking import BATCH_SIZE, EPOCHS, check_once, of_all_ranks, packs, small_cnn
from examples.gloo import let_gloo_finish

TRAIN, VAL = packs()
FIELDS = ["image", "label", "index"]

torch.manual_seed(0)
accelerator = Accelerator(cpu=not torch.cuda.is_available())
train = packtool.torch.Reader(TRAIN, BATCH_SIZE, shuffle=True, flip=True, fields=FIELDS)
val = packtool.torch.Reader(VAL, BATCH_SIZE, fields=FIELDS)
model = small_cnn(TRAIN)
optimizer = torch.optim.Adam(model.parameters())
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=EPOCHS * len(train))
model, optimizer, scheduler, train, val = packtool.accelerate.prepare(
    accelerator, model, optimizer, scheduler, train, val
)

for epoch in range(EPOCHS):
    trained = []
    for images, labels, indices in train:
        accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        trained += indices.tolist()
    check_once(f"trained in epoch {epoch}", of_all_ranks(trained), TRAIN)

    with torch.no_grad():
        gathered = [
            accelerator.gather_for_metrics((model(images).argmax(1) == labels, indices))
            for images, labels, indices in val
        ]
    hits, scored = map(torch.cat, zip(*gathered, strict=True))
    check_once("scored", scored, VAL)
    accelerator.print(f"accuracy {hits.float().mean():.2%}")
let_gloo_finish()
accelerator.end_training()
