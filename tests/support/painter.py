"""diffusers' real Z-Image pipeline, with tiny random weights."""


def save_tiny_pipeline(folder):
    import diffusers
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    vocabulary = {word: number for number, word in enumerate(["?", "woman", "man", "left", "right"])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="?", chat_template="{{ messages[0].content }}"
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 8, "vocab_size": 8}
    encoder = transformers.Qwen3Model(transformers.Qwen3Config(num_attention_heads=2, num_key_value_heads=2, **sizes))
    transformer = diffusers.ZImageTransformer2DModel(
        in_channels=4,
        dim=32,
        n_layers=1,
        n_refiner_layers=1,
        n_heads=2,
        n_kv_heads=2,
        cap_feat_dim=16,
        axes_dims=[8, 4, 4],
    )
    # The constructor leaves these two uninitialised.
    for token in (transformer.x_pad_token, transformer.cap_pad_token):
        torch.nn.init.normal_(token)
    decoder = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[8] * 3,
        norm_num_groups=4,
        shift_factor=0.0,
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    diffusers.ZImagePipeline(scheduler, decoder, encoder, tokenizer, transformer).save_pretrained(folder)
    return folder
