create table customer (id bigint primary key, subject varchar(255) not null);
